#!/usr/bin/env bash
# Makes the Debian system in ROOT a machine on which kubeadm works without a registry. It gets
# what Kubernetes' packages would install, and containerd already holds the container images.
# hack/install-vm.sh calls this.
#
#   hack/add-kubernetes.sh KUBERNETES_BIN_DIR ROOT
set -euo pipefail

bin=$1 root=$2
# A name below .invalid never resolves, so a missing image cannot be pulled from anywhere.
registry=images.invalid
sandbox_image=$registry/pause:3.10.1
archives=$root/tmp/images

install_kubelet() {
  install "$bin/kubelet" "$bin/kubeadm" "$root/usr/bin"
  echo net.ipv4.ip_forward=1 >"$root/etc/sysctl.d/kubernetes.conf"
  # Until kubeadm has written the configuration, each start would fail, and cost seconds when emulated.
  cat >"$root/etc/systemd/system/kubelet.service" <<'END'
[Unit]
After=containerd.service
ConditionPathExists=/var/lib/kubelet/config.yaml
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
  --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=5
[Install]
WantedBy=multi-user.target
END
  # Go's garbage collector is a large part of an emulated start. A container that ignores
  # SIGTERM would hold a reboot up for 90 s.
  mkdir -p "$root/etc/systemd/system.conf.d"
  printf '[Manager]\nDefaultEnvironment=GOGC=400\nDefaultTimeoutStopSec=20s\n' >"$root/etc/systemd/system.conf.d/test.conf"
  chroot "$root" systemctl --quiet enable kubelet

  cat >"$root/etc/containerd/config.toml" <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$sandbox_image"
cni.bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
END
}

# write_patch PROGRAM CPU [INIT_CONTAINER]: a probe that an emulated guest answers too late would
# restart the program, and this etcd is older than the paths that kubeadm probes.
write_patch() {
  cat >"$root/etc/kubeadm-patches/$1.yaml" <<END
spec:
  initContainers: [${3:-}]
  containers: [{name: $1, resources: {requests: {cpu: $2}}, startupProbe: null, livenessProbe: null, readinessProbe: null}]
END
}

# The API server exits unless it is ready within a minute of opening its port. Emulated, it
# manages that only if it has most of the processor, and if its clients come later.
write_patches() {
  local script="until grep -q ':192B .* 0A ' /proc/net/tcp6; do sleep 5; done; sleep 30" # 192B is 6443
  local wait="{name: wait, image: '$registry/busybox:1', args: [-c, \"$script\"]}" slice
  mkdir -p "$root/etc/kubeadm-patches"
  write_patch kube-apiserver 1200m
  write_patch etcd 500m
  write_patch kube-controller-manager 100m "$wait"
  write_patch kube-scheduler 100m "$wait"
  for slice in system user; do
    mkdir -p "$root/etc/systemd/system/$slice.slice.d"
    printf '[Slice]\nCPUWeight=10\n' >"$root/etc/systemd/system/$slice.slice.d/test.conf"
  done
}

# pack NAME ENTRYPOINT PROGRAM: writes an image, as "docker save" would. Its one layer has the
# program and the libraries that it needs. The entrypoint is a list in JSON.
pack() {
  local work=$archives/work layer=$archives/work/layer name
  mkdir -p "$layer/bin"
  install "$3" "$layer/bin"
  if [ "${3##*/}" = busybox ]; then
    for name in sh sleep cat echo grep hostname httpd wget; do ln -s busybox "$layer/bin/$name"; done
  else
    mkdir -p "$layer/lib64" "$layer/lib/x86_64-linux-gnu"
    cp "$root"/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2 "$layer/lib64"
    cp "$root"/usr/lib/x86_64-linux-gnu/lib{c.so.6,dl.so.2,pthread.so.0,resolv.so.2} "$layer/lib/x86_64-linux-gnu"
  fi
  tar -C "$layer" -cf "$work/layer.tar" .
  local digest
  digest=$(sha256sum "$work/layer.tar")
  cat >"$work/config.json" <<END
{"os": "linux", "architecture": "amd64", "config": {"Entrypoint": $2, "Env": ["PATH=/bin", "GOGC=200"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:${digest%% *}"]}}
END
  echo "[{\"RepoTags\": [\"$1\"], \"Config\": \"config.json\", \"Layers\": [\"layer.tar\"]}]" >"$work/manifest.json"
  tar -C "$work" -cf "$archives/${1##*/}.tar" manifest.json config.json layer.tar
  rm -r "$work"
}

pack_images() {
  local program kubernetes etcd
  kubernetes=$("$bin/kubeadm" version --output short)
  etcd=$("$bin/etcd" --version | sed -n 's/^etcd Version: //p')
  for program in kube-apiserver kube-controller-manager kube-scheduler; do
    pack "$registry/$program:$kubernetes" "[\"$program\"]" "$bin/$program"
  done
  pack "$registry/etcd:$etcd" '["etcd"]' "$bin/etcd"
  pack "$sandbox_image" '["sleep", "2147483647"]' "$root/usr/bin/busybox"
  pack "$registry/busybox:1" '["sh"]' "$root/usr/bin/busybox"
}

# An emulated guest would need minutes to unpack the images, so the system's own containerd does it
# here. It starts no container, has no network, and its mounts and processes end with its namespaces.
import_images() {
  printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n' >"$archives/containerd.toml"
  unshare --mount --propagation private --net --pid --fork --kill-child chroot "$root" sh -e <<'END'
mount -t proc proc /proc
mount -t tmpfs tmpfs /run
containerd --config /tmp/images/containerd.toml --log-level error </dev/null &
for attempt in $(seq 300); do [ -S /run/containerd/containerd.sock ] || sleep 0.2; done
for archive in /tmp/images/*.tar; do ctr --namespace k8s.io images import "$archive" </dev/null >/dev/null; done
kill $!
wait
END
  rm -r "$archives"
}

install_kubelet
write_patches
pack_images
import_images
