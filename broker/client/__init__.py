"""Connections to a broker, real or in memory."""
