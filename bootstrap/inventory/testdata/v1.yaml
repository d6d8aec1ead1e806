# Version 1 of the format, with every field. It must stay readable.
version: 1
machines:
  - name: metal-1
    addresses:
      - type: ExternalIP
        address: 203.0.113.11
      - type: InternalIP
        address: 192.0.2.11
      - type: ExternalIP
        address: 2001:db8::11
      - type: Hostname
        address: metal-1.example.com
    providerID: hrobot://321
    region: fsn1
    zone: fsn1-dc14
    instanceType: ax41
    user: root
    port: 2222
    hostKey: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOh115JdVG1z9qJz/aGi4GxAIsywn9nT7xtulNy9CLHq
    direct: true
  - name: metal-2
    addresses:
      - type: InternalIP
        address: 192.0.2.12
