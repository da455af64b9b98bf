# What Redis gives to a script, for selene.
base: lua51
globals:
  ARGV: {any: true}
  KEYS: {any: true}
  redis: {any: true}
  struct: {any: true}
