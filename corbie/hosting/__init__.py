"""Tenants, their quotas, registered machines and schedules."""
