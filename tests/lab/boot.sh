#!/bin/sh
# Sets a guest up, and leaves sshd running. The kernel's command line gives $number and $driver.
#
#   eth0   192.0.2.N      the fabric, with the RDMA device rdma0
#   eth1   198.51.100.N   management, which ssh between the guests uses: no RDMA
#   eth2   10.0.2.15      only ssh from the host comes in here, and nothing goes out
#   eth3   203.0.113.N    the second rail, which is down until second_rail() in guests.py adds it
#
# The site trusts its fabrics, and not the management network.
set -eu
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
: "${number:?}" "${driver:?}"

echo "node$number" >/proc/sys/kernel/hostname
ln -s /proc/self/fd /dev/fd
echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6
ip -batch - <<END
link set lo up
address add 192.0.2.$number/24 dev eth0
address add 198.51.100.$number/24 dev eth1
address add 10.0.2.15/24 dev eth2
link set eth0 mtu 9000 up
link set eth1 up
link set eth2 up
END
rdma link add rdma0 type "$driver" netdev eth0
chmod a+rw /dev/infiniband/*
# Each program would otherwise load the providers of all the hardware that is not here.
mkdir /run/providers
cp "/etc/libibverbs.d/$driver.driver" /run/providers
mount --bind /run/providers /etc/libibverbs.d

# The accounts are the guest's own, whatever the host has.
cat >/run/passwd <<END
root:*:0:0::/run/home/root:/bin/sh
sshd:*:999:65534::/run/sshd:/bin/false
user:*:1000:1000::/run/home/user:/bin/sh
END
printf 'root:x:0:\nuser:x:1000:\n' >/run/group
printf '127.0.0.1 localhost\n' >/run/hosts
printf '198.51.100.%s node%s\n' 1 1 2 2 3 3 >>/run/hosts
printf 'passwd: files\ngroup: files\nhosts: files\n' >/run/nsswitch.conf
for file in passwd group hosts nsswitch.conf; do mount --bind "/run/$file" "/etc/$file"; done

mkdir -p /etc/rdcp
echo 'trusted_subnets = ["192.0.2.0/24", "203.0.113.0/24", "2001:db8::/64"]' >/etc/rdcp/rdcp.toml

mkdir -p /run/sshd /run/home/root/.ssh /run/home/user/.ssh
for account in root user; do
  cp /run/lab/key "/run/home/$account/.ssh/id_ed25519"
  cp /run/lab/key.pub "/run/home/$account/.ssh/authorized_keys"
  cp /run/lab/ssh_config "/run/home/$account/.ssh/config"
  chown -R "$account:" "/run/home/$account"
done
cp /run/lab/key /run/host_key
cp -r /run/lab/bin /run/bin
[ ! -d /run/lab/lib ] || cp -r /run/lab/lib /run/lib
chmod -R a+rX /run/bin
chmod 1777 /run/disk

exec /usr/sbin/sshd -D -e -f /dev/null -h /run/host_key -o UsePAM=no -o PermitRootLogin=yes \
  -o "SetEnv=PATH=/run/bin:$PATH"
