apiVersion: v2
name: guard
description: An admission webhook that covers its own objects, and an aggregated API
version: 1.0.0
