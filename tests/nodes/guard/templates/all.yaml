{{- /* As in many real charts, each release has a new authority. */}}
{{- $authority := genCA "guard" 1 }}
{{- $server := genSignedCert "guard" nil (list (printf "guard.%s.svc" .Release.Namespace)) 1 $authority }}
apiVersion: v1
kind: Secret
metadata: {name: guard}
data:
  tls.pem: {{ print $server.Cert $server.Key | b64enc }}
  serve.sh: {{ .Files.Get "serve.sh" | b64enc }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: guard
  labels: {guarded: "true"}
data: {key: {{ quote .Values.size }}}
---
apiVersion: example.com/v1
kind: Gadget
metadata:
  name: own
  labels: {guarded: "true"}
spec: {size: {{ .Values.size }}}
---
apiVersion: v1
kind: Service
metadata: {name: guard}
spec:
  selector: {app: guard}
  ports: [{port: 443}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: guard}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: guard}
  template:
    metadata:
      labels: {app: guard, guarded: {{ quote (default false .Values.ownPods) }}}
    spec:
      terminationGracePeriodSeconds: 0
      volumes:
      - name: own
        secret: {secretName: guard}
      containers:
      - name: main
        image: test.invalid/socat:1
        command:
        - socat
        - OPENSSL-LISTEN:443,fork,reuseaddr,verify=0,cert=/own/{{ if .Values.broken }}missing{{ else }}tls{{ end }}.pem
        - EXEC:sh /own/serve.sh
        readinessProbe: {tcpSocket: {port: 443}, periodSeconds: 1}
        volumeMounts: [{name: own, mountPath: /own}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: guard}
webhooks:
- name: guard.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  objectSelector:
    matchLabels: {guarded: "true"}
  rules:
  - {apiGroups: ["", example.com], apiVersions: [v1], resources: [configmaps, gadgets], operations: ["*"]}
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  clientConfig:
    caBundle: {{ b64enc $authority.Cert }}
    service: {namespace: {{ .Release.Namespace }}, name: guard, path: /check}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.api.example.com}
spec:
  group: api.example.com
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  caBundle: {{ b64enc $authority.Cert }}
  service: {namespace: {{ .Release.Namespace }}, name: guard}
