greeting: Hello
tag: stable
replicas: 2
