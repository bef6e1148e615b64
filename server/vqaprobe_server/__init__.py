"""The gRPC service: probes, planner and backends."""
