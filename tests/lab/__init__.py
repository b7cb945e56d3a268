"""Two hosts with RDMA between them: QEMU guests on software devices, or real machines."""
