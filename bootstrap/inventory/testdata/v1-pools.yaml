# Version 1 with the fields pool and first, as an export writes them. It must stay readable.
machines:
- addresses:
  - address: 192.0.2.11
    type: InternalIP
  name: apps-a
  pool: apps
- addresses:
  - address: 192.0.2.12
    type: InternalIP
  name: cp-a
  pool: cp
- addresses:
  - address: 192.0.2.13
    type: InternalIP
  first: true
  name: cp-b
  pool: cp
version: 1
