//! Protocol clients and role probes that run as guests.
