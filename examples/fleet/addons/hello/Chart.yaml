apiVersion: v2
name: hello
description: A web page that says which cluster it is on
version: 1.0.0
