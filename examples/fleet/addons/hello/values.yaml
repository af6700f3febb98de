greeting: Hello
cluster: here
image: nginx
tag: stable
replicas: 2
