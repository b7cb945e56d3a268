"""Choosing where lanes go, and the doctor, on a machine without RDMA."""
