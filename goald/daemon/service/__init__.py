"""What makes the daemon a service: systemd's protocols, notifications, receipts, metrics and clearing up."""
