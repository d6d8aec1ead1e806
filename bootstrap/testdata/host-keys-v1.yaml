# Format 1 of the host key Secret. Every later release must read it.
# The key is a throwaway: that of the all-zero Ed25519 seed.
apiVersion: v1
kind: Secret
metadata:
  name: gardenboot-host-keys
  namespace: shoot--garden--root
  labels:
    app.kubernetes.io/managed-by: gardenboot
  annotations:
    gardenboot/format: "1"
data:
  m.shoot--garden--root.6f1c2b1e-8a55-4c0e-9d53-0b7d1f6a2c44: c3NoLWVkMjU1MTkgQUFBQUMzTnphQzFsWkRJMU5URTVBQUFBSUR0cUo3ek90cVF0WXFPbzBDcHZEWE5sTWhWM0hlSkRwanJBU0tHTFdkb3AK
  metal: c3NoLWVkMjU1MTkgQUFBQUMzTnphQzFsWkRJMU5URTVBQUFBSUR0cUo3ek90cVF0WXFPbzBDcHZEWE5sTWhWM0hlSkRwanJBU0tHTFdkb3AK
