# Everything that can be left out.
image: {tag: null, pullSecrets: null}
replicas: null
policyConfigMap: null
redis: null
admin: null
service: null
listenHost: null
env: null
resources: null
podAnnotations: null
nodeSelector: null
tolerations: null
