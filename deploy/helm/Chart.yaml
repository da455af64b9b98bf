apiVersion: v2
name: weir
description: A rate-limit decision server for Envoy, as a shared service
version: 0.1.0
appVersion: 0.1.0
