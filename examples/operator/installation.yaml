# The Secret of the same name holds the manifests.
apiVersion: example.gardenboot.test/v1alpha1
kind: Installation
metadata:
  name: root
