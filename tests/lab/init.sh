#!/busybox sh
# shellcheck shell=dash
# A guest's first program. Its root becomes the host's, read-only, under a writable layer in memory,
# so that what was built on the host runs as it is.
set -e
/busybox mkdir -p /bin /lower /layer /guest
/busybox --install -s /bin

# A module for a CPU feature that the guest lacks refuses to load, and is not needed.
for module in /modules/*.ko; do insmod "$module" 2>/dev/null || true; done

share() { mount -t 9p -o "trans=virtio,version=9p2000.L,msize=524288,ro,cache=loose" "$1" "$2"; }
share host /lower
mount -t tmpfs layer /layer
mkdir /layer/changes /layer/work
mount -t overlay -o lowerdir=/lower,upperdir=/layer/changes,workdir=/layer/work root /guest

mount -t proc proc /guest/proc
mount -t sysfs sysfs /guest/sys
mount -t devtmpfs dev /guest/dev
mount -t tmpfs -o mode=755 run /guest/run
mkdir /guest/dev/pts /guest/dev/shm /guest/run/lab /guest/run/disk
mount -t devpts pts /guest/dev/pts
mount -t tmpfs -o size=75% shm /guest/dev/shm
mount -t ext4 /guest/dev/vda /guest/run/disk
mv /later /guest/run/modules
share lab /guest/run/lab
exec switch_root /guest /bin/sh /run/lab/boot.sh
