"""Drivers that give the coordinator and the phones a clock, a broker and workers."""
