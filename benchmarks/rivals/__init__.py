"""One adapter per rival library. Each gives the rival its best settings and every core."""
