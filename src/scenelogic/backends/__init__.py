"""Adapters for external models: chat models, labellers, segmenters and image generators."""
