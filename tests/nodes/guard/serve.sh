#!/bin/sh
# Answers one HTTP request on standard input. The webhook refuses the size 13.
read -r _ path _
length=0
while read -r name value && [ -n "$value" ]; do
  [ "$name" != Content-Length: ] || length=${value%?}
done
request=$(head -c "$length")

status="200 OK"
case $path in
/check*)
  uid=$(echo "$request" | grep -o '"uid":"[^"]*"' | head -n 1)
  case $request in *'"size":13'*) allowed=false ;; *) allowed=true ;; esac
  body='{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{'$uid',"allowed":'$allowed'}}'
  ;;
/apis/api.example.com/v1*) body='{"apiVersion":"v1","kind":"APIResourceList","groupVersion":"api.example.com/v1","resources":[]}' ;;
*) status="404 Not Found" body='{}' ;;
esac
printf 'HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s' "$status" "${#body}" "$body"
