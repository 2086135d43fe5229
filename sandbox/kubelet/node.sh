# The first process of the node's own PID and mount namespaces. When it ends, so does every
# container, and every mount is gone. Usage: sh node.sh FOLDER KUBELET [FLAG...]
set -eu
folder=$1
shift
for private in /run /var/lib /var/log; do
    mount -t tmpfs tmpfs "$private"
done
# The kubelet would set these for the whole machine. It finds them set already.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p /run)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

containerd --config "$folder/containerd.toml" &
for image in "$folder"/images/*.tar; do
    ctr --connect-timeout 60s --namespace k8s.io images import "$image"
done
"$@" &
wait $!
