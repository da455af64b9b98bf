# Corners of envoyproxy/ratelimit's behaviour, with Weir's answers. docs/compatibility.md gives the reasons.
# Cases marked `as_reference` are answered alike. The format is that of conformance/.

- name: "a refused large addend uses up the window"
  as_reference: true
  files:
    "policy.yaml": |
      domain: post
      descriptors:
        - key: sender
          rate_limit:
            unit: day
            requests_per_unit: 10
  calls:
    - request: {domain: post, descriptors: [{entries: [{key: sender, value: ann}]}], hitsAddend: 11}
      expect: {overallCode: OVER_LIMIT, statuses: [{code: OVER_LIMIT, limitRemaining: 0, currentLimit: {requestsPerUnit: 10, unit: DAY}}]}
    - request: {domain: post, descriptors: [{entries: [{key: sender, value: ann}]}]}
      expect: {overallCode: OVER_LIMIT, statuses: [{code: OVER_LIMIT, limitRemaining: 0, currentLimit: {requestsPerUnit: 10, unit: DAY}}]}

- name: "a passing descriptor is not charged when another refuses the call"
  files:
    "policy.yaml": |
      domain: post
      descriptors:
        - key: sender
          rate_limit:
            unit: day
            requests_per_unit: 0
        - key: depot
          rate_limit:
            unit: day
            requests_per_unit: 5
  calls:
    - request: {domain: post, descriptors: [{entries: [{key: sender, value: ann}]}, {entries: [{key: depot, value: d1}]}]}
      times: 3
      expect: {overallCode: OVER_LIMIT, statuses: [{code: OVER_LIMIT, limitRemaining: 0, currentLimit: {requestsPerUnit: 0, unit: DAY}}, {code: OK, limitRemaining: 5, currentLimit: {requestsPerUnit: 5, unit: DAY}}]}
    - request: {domain: post, descriptors: [{entries: [{key: depot, value: d1}]}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 4, currentLimit: {requestsPerUnit: 5, unit: DAY}}]}

- name: "a zero-addend read is refused once a hit has been refused"
  as_reference: true
  files:
    "policy.yaml": |
      domain: post
      descriptors:
        - key: sender
          rate_limit:
            unit: day
            requests_per_unit: 1
  calls:
    - request: {domain: post, descriptors: [{entries: [{key: sender, value: ann}]}]}
      times: 2
      expect: {overallCode: OVER_LIMIT, statuses: [{code: OVER_LIMIT, limitRemaining: 0, currentLimit: {requestsPerUnit: 1, unit: DAY}}]}
    - request: {domain: post, descriptors: [{entries: [{key: sender, value: ann}], hitsAddend: 0}]}
      expect: {overallCode: OVER_LIMIT, statuses: [{code: OVER_LIMIT, limitRemaining: 0, currentLimit: {requestsPerUnit: 1, unit: DAY}}]}

- name: "a raised limit inherits earlier refused hits"
  as_reference: true
  files:
    "policy.yaml": |
      domain: post
      descriptors:
        - key: sender
          rate_limit:
            unit: day
            requests_per_unit: 2
  calls:
    - request: {domain: post, descriptors: [{entries: [{key: sender, value: ann}]}]}
      times: 5
      expect: {overallCode: OVER_LIMIT, statuses: [{code: OVER_LIMIT, limitRemaining: 0, currentLimit: {requestsPerUnit: 2, unit: DAY}}]}
    - request: {domain: post, descriptors: [{entries: [{key: sender, value: ann}], limit: {requestsPerUnit: 10, unit: DAY}}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 4, currentLimit: {requestsPerUnit: 10, unit: DAY}}]}

- name: "a shadow rule counts an oversized addend"
  as_reference: true
  files:
    "policy.yaml": |
      domain: post
      descriptors:
        - key: sender
          shadow_mode: true
          rate_limit:
            unit: day
            requests_per_unit: 10
  calls:
    - request: {domain: post, descriptors: [{entries: [{key: sender, value: ann}]}], hitsAddend: 11}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 0, currentLimit: {requestsPerUnit: 10, unit: DAY}}]}
    - request: {domain: post, descriptors: [{entries: [{key: sender, value: ann}]}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 0, currentLimit: {requestsPerUnit: 10, unit: DAY}}]}

- name: "the stop flag spares passing descriptors but still charges the refused one"
  as_reference: true
  env: {STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT: "true"}
  files:
    "policy.yaml": |
      domain: post
      descriptors:
        - key: sender
          rate_limit:
            unit: day
            requests_per_unit: 3
        - key: depot
          rate_limit:
            unit: day
            requests_per_unit: 50
  calls:
    - request: {domain: post, descriptors: [{entries: [{key: sender, value: ann}]}, {entries: [{key: depot, value: d1}]}], hitsAddend: 4}
      expect: {overallCode: OVER_LIMIT, statuses: [{code: OVER_LIMIT, limitRemaining: 0, currentLimit: {requestsPerUnit: 3, unit: DAY}}, {code: OK, limitRemaining: 50, currentLimit: {requestsPerUnit: 50, unit: DAY}}]}
    - request: {domain: post, descriptors: [{entries: [{key: depot, value: d1}]}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 49, currentLimit: {requestsPerUnit: 50, unit: DAY}}]}
    - request: {domain: post, descriptors: [{entries: [{key: sender, value: ann}]}]}
      expect: {overallCode: OVER_LIMIT, statuses: [{code: OVER_LIMIT, limitRemaining: 0, currentLimit: {requestsPerUnit: 3, unit: DAY}}]}

- name: "with the stop flag an exhausted shadow rule leaves an enforced limit in force"
  env: {STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT: "true"}
  files:
    "policy.yaml": |
      domain: post
      descriptors:
        - key: trial
          shadow_mode: true
          rate_limit:
            unit: day
            requests_per_unit: 0
        - key: sender
          rate_limit:
            unit: day
            requests_per_unit: 2
  calls:
    - request: {domain: post, descriptors: [{entries: [{key: trial, value: t}]}, {entries: [{key: sender, value: ann}]}]}
      times: 5
      expect: {overallCode: OVER_LIMIT, statuses: [{code: OK, limitRemaining: 0, currentLimit: {requestsPerUnit: 0, unit: DAY}}, {code: OVER_LIMIT, limitRemaining: 0, currentLimit: {requestsPerUnit: 2, unit: DAY}}]}

- name: "with the stop flag a fallback quota is charged"
  env: {STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT: "true"}
  files:
    "policy.yaml": |
      domain: post
      descriptors:
        - key: van
          value: a
          quota_mode: true
          rate_limit:
            unit: day
            requests_per_unit: 0
        - key: van
          value: b
          quota_mode: true
          rate_limit:
            unit: day
            requests_per_unit: 2
  calls:
    - request: {domain: post, descriptors: [{entries: [{key: van, value: a}]}, {entries: [{key: van, value: b}]}]}
      times: 5
      expect: {overallCode: OVER_LIMIT, statuses: [{code: OVER_LIMIT, limitRemaining: 0, currentLimit: {requestsPerUnit: 0, unit: DAY}}, {code: OVER_LIMIT, limitRemaining: 0, currentLimit: {requestsPerUnit: 2, unit: DAY}}]}

- name: "an override without a unit fails only that call"
  files:
    "policy.yaml": |
      domain: post
      descriptors:
        - key: sender
          rate_limit:
            unit: day
            requests_per_unit: 2
  calls:
    - request: {domain: post, descriptors: [{entries: [{key: sender, value: ann}], limit: {requestsPerUnit: 5}}]}
      error: true
    - request: {domain: post, descriptors: [{entries: [{key: sender, value: ann}]}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 1, currentLimit: {requestsPerUnit: 2, unit: DAY}}]}

- name: "key and value are kept apart"
  files:
    "policy.yaml": |
      domain: join
      descriptors:
        - key: user_id
          rate_limit:
            unit: day
            requests_per_unit: 5
        - key: plan
          value: pro
          rate_limit:
            unit: day
            requests_per_unit: 7
  calls:
    - request: {domain: join, descriptors: [{entries: [{key: user, value: id}]}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 0, currentLimit: null, durationUntilReset: null}]}
    - request: {domain: join, descriptors: [{entries: [{key: plan_pro, value: anything}]}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 0, currentLimit: null, durationUntilReset: null}]}

- name: "a wildcard value does not capture a longer key"
  files:
    "policy.yaml": |
      domain: join
      descriptors:
        - key: user
          value: "*"
          rate_limit:
            unit: day
            requests_per_unit: 2
        - key: user_agent
          rate_limit:
            unit: day
            requests_per_unit: 90
  calls:
    - request: {domain: join, descriptors: [{entries: [{key: user_agent, value: curl}]}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 89, currentLimit: {requestsPerUnit: 90, unit: DAY}}]}

- name: "rules that only look alike when joined both load"
  files:
    "policy.yaml": |
      domain: join
      descriptors:
        - key: user
          value: id
          rate_limit:
            unit: day
            requests_per_unit: 5
        - key: user_id
          rate_limit:
            unit: day
            requests_per_unit: 7
  calls:
    - request: {domain: join, descriptors: [{entries: [{key: user, value: id}]}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 4, currentLimit: {requestsPerUnit: 5, unit: DAY}}]}
    - request: {domain: join, descriptors: [{entries: [{key: user_id, value: x}]}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 6, currentLimit: {requestsPerUnit: 7, unit: DAY}}]}

- name: "distinct descriptors have their own counters"
  files:
    "policy.yaml": |
      domain: join
      descriptors:
        - key: org
          rate_limit:
            unit: day
            requests_per_unit: 5
          descriptors:
            - key: user
              rate_limit:
                unit: day
                requests_per_unit: 5
  calls:
    - request: {domain: join, descriptors: [{entries: [{key: org, value: acme}, {key: user, value: ann}]}]}
      times: 3
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 2, currentLimit: {requestsPerUnit: 5, unit: DAY}}]}
    - request: {domain: join, descriptors: [{entries: [{key: org, value: acme_user_ann}]}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 4, currentLimit: {requestsPerUnit: 5, unit: DAY}}]}

- name: "distinct domains have their own counters"
  files:
    "a.yaml": |
      domain: pay
      descriptors:
        - key: eu_card
          rate_limit:
            unit: day
            requests_per_unit: 5
    "b.yaml": |
      domain: pay_eu
      descriptors:
        - key: card
          rate_limit:
            unit: day
            requests_per_unit: 5
  calls:
    - request: {domain: pay, descriptors: [{entries: [{key: eu_card, value: c1}]}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 4, currentLimit: {requestsPerUnit: 5, unit: DAY}}]}
    - request: {domain: pay_eu, descriptors: [{entries: [{key: card, value: c1}]}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 4, currentLimit: {requestsPerUnit: 5, unit: DAY}}]}

- name: "metric options keep rule metadata"
  env: {RESPONSE_DYNAMIC_METADATA: "true"}
  files:
    "policy.yaml": |
      domain: meta
      descriptors:
        - key: app
          detailed_metric: true
          metadata: {pool: a}
          rate_limit:
            unit: day
            requests_per_unit: 5
        - key: pop
          value_to_metric: true
          metadata: {site: b}
          rate_limit:
            unit: day
            requests_per_unit: 5
  calls:
    - request: {domain: meta, descriptors: [{entries: [{key: app, value: x}]}, {entries: [{key: pop, value: "y"}]}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 4, currentLimit: {requestsPerUnit: 5, unit: DAY}}, {code: OK, limitRemaining: 4, currentLimit: {requestsPerUnit: 5, unit: DAY}}], dynamicMetadata: {metadata: {pool: a, site: b}}}

- name: "merged nested metadata stays in its call"
  env: {RESPONSE_DYNAMIC_METADATA: "true"}
  files:
    "policy.yaml": |
      domain: meta
      descriptors:
        - key: app
          metadata: {route: {pool: a}}
          rate_limit:
            unit: day
            requests_per_unit: 5
        - key: pop
          metadata: {route: {site: b}}
          rate_limit:
            unit: day
            requests_per_unit: 5
  calls:
    - request: {domain: meta, descriptors: [{entries: [{key: app, value: x}]}, {entries: [{key: pop, value: "y"}]}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 4, currentLimit: {requestsPerUnit: 5, unit: DAY}}, {code: OK, limitRemaining: 4, currentLimit: {requestsPerUnit: 5, unit: DAY}}], dynamicMetadata: {metadata: {route: {pool: a, site: b}}}}
    - request: {domain: meta, descriptors: [{entries: [{key: app, value: x}]}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 3, currentLimit: {requestsPerUnit: 5, unit: DAY}}], dynamicMetadata: {metadata: {route: {pool: a, site: null}}}}

- name: "under global quota mode an unmatched descriptor is outside the group"
  env: {QUOTA_MODE: "true"}
  files:
    "policy.yaml": |
      domain: post
      descriptors:
        - key: sender
          rate_limit:
            unit: day
            requests_per_unit: 1
  calls:
    - request: {domain: post, descriptors: [{entries: [{key: sender, value: ann}]}, {entries: [{key: other, value: x}]}]}
      times: 3
      expect: {overallCode: OVER_LIMIT, statuses: [{code: OVER_LIMIT, limitRemaining: 0, currentLimit: {requestsPerUnit: 1, unit: DAY}}, {code: OK, limitRemaining: 0, currentLimit: null, durationUntilReset: null}]}

- name: "shadow_mode inside rate_limit is a mistake"
  files:
    "policy.yaml": |
      domain: conf
      descriptors:
        - key: app
          rate_limit: {unit: day, requests_per_unit: 1, shadow_mode: true}
  load_error: ["policy.yaml:4:51", shadow_mode, "belongs in a descriptor"]
  calls: []

- name: "a missing requests_per_unit is a mistake"
  files:
    "policy.yaml": |
      domain: conf
      descriptors:
        - key: app
          rate_limit: {unit: day}
  load_error: ["policy.yaml:4:18", requests_per_unit]
  calls: []

- name: "a unit beside unlimited is a mistake, whatever it is"
  files:
    "policy.yaml": |
      domain: conf
      descriptors:
        - key: app
          rate_limit: {unlimited: true, unit: aeon}
  load_error: ["policy.yaml:4:35", unlimited]
  calls: []

- name: "a repeated mapping key is a mistake"
  files:
    "policy.yaml": |
      domain: conf
      descriptors:
        - key: app
          rate_limit: {unit: day, requests_per_unit: 1, requests_per_unit: 9}
  load_error: ["policy.yaml:4:51", repeated]
  calls: []

- name: "a second YAML document loads"
  files:
    "policy.yaml": |
      domain: conf
      descriptors:
        - key: app
          rate_limit:
            unit: day
            requests_per_unit: 5
      ---
      domain: second
      descriptors:
        - key: app
          rate_limit:
            unit: day
            requests_per_unit: 5
  calls:
    - request: {domain: second, descriptors: [{entries: [{key: app, value: x}]}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 4, currentLimit: {requestsPerUnit: 5, unit: DAY}}]}

- name: "an unquoted decimal value is its text"
  files:
    "policy.yaml": |
      domain: conf
      descriptors:
        - key: app
          value: 1.10
          rate_limit: {unit: day, requests_per_unit: 5}
  calls:
    - request: {domain: conf, descriptors: [{entries: [{key: app, value: "1.10"}]}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 4, currentLimit: {requestsPerUnit: 5, unit: DAY}}]}
    - request: {domain: conf, descriptors: [{entries: [{key: app, value: "1.1"}]}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 0, currentLimit: null, durationUntilReset: null}]}

- name: "a README is skipped"
  files:
    "policy.yaml": |
      domain: conf
      descriptors:
        - key: app
          rate_limit:
            unit: day
            requests_per_unit: 5
    "README.txt": |
      Ask the platform team before editing.
  calls:
    - request: {domain: conf, descriptors: [{entries: [{key: app, value: x}]}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 4, currentLimit: {requestsPerUnit: 5, unit: DAY}}]}

- name: "an empty file is skipped"
  files:
    "policy.yaml": |
      domain: conf
      descriptors:
        - key: app
          rate_limit:
            unit: day
            requests_per_unit: 5
    "blank.yaml": ""
  calls:
    - request: {domain: conf, descriptors: [{entries: [{key: app, value: x}]}]}
      expect: {overallCode: OK, statuses: [{code: OK, limitRemaining: 4, currentLimit: {requestsPerUnit: 5, unit: DAY}}]}

- name: "a limit of 0 refuses a look"
  files:
    "policy.yaml": |
      domain: post
      descriptors:
        - key: sender
          rate_limit:
            unit: day
            requests_per_unit: 0
  calls:
    - request: {domain: post, descriptors: [{entries: [{key: sender, value: ann}], hitsAddend: 0}]}
      expect: {overallCode: OVER_LIMIT, statuses: [{code: OVER_LIMIT, limitRemaining: 0, currentLimit: {unit: DAY}}]}
