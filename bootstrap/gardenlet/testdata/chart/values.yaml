image:
  repository: registry.example/gardenlet
  tag: default
