"""Varies what a repeat could otherwise share with its original by luck."""
