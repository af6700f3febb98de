# The sandbox runs no pods, so the operator's webhooks would refuse every database.
webhook:
  mutating: {create: false}
  validating: {create: false}
