greeting: Hello
image: nginx
tag: stable
replicas: 2
