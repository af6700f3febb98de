{{- $name := include "sower.name" . }}
{{- $wide := printf "%s:%s" .Release.Namespace $name }}
{{- $users := list "assignments" "backupbuckets" "backupentries" "moduletemplates" "modulesets" "packages" "registrations" "repositories" "seeds" "shoots" "watchers" }}
{{- $own := list "installations" "placements" "strategies" }}
{{- $kinds := concat $users $own (list "configurations" "demandrules" "discoveries" "packagerevisions") | sortAlpha -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "sower.metadata" (list . "") | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $wide }}
  labels:
    {{- include "sower.labels" . | nindent 4 }}
rules:
- apiGroups: [sower.dev]
  resources: [{{ join ", " $kinds }}]
  verbs: [get, list, watch]
- apiGroups: [sower.dev]
  resources: [{{ join "/status, " (without $kinds "packagerevisions") }}/status]
  verbs: [patch]
# For finalizers.
- apiGroups: [sower.dev]
  resources: [{{ join ", " $users }}, installations, strategies]
  verbs: [patch]
- apiGroups: [sower.dev]
  resources: [{{ join ", " $own }}]
  verbs: [create, update, delete]
- apiGroups: [sower.dev]
  resources: [packagerevisions]
  verbs: [create, delete]
# For a Repository's `sync`, and for the Seeds of Discoveries.
- apiGroups: [sower.dev]
  resources: [{{ join ", " $users }}, configurations, demandrules, discoveries, placements]
  verbs: [create, patch, delete]
# sower installs its own CRDs, so uninstalling this chart deletes none of their objects.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [{{ join ".sower.dev, " $kinds }}.sower.dev, inquiries.sower.dev]
  verbs: [get, create, patch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
# To adopt nothing that one of these would fight for.
- {apiGroups: [argoproj.io], resources: [applications], verbs: [list]}
- {apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases], verbs: [list]}
- {apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], verbs: [list]}
- {apiGroups: [config.projectsveltos.io], resources: [clustersummaries], verbs: [list]}
{{- range $system, $crd := dict "clusterAPI" "clusters.cluster.x-k8s.io" "clusterProfile" "clusterprofiles.multicluster.x-k8s.io" }}
{{- if get $.Values.rbac.discovery $system }}
# To tell a cluster that is gone from one that went with its CRD.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [{{ $crd }}]
  verbs: [get]
{{- end }}
{{- end }}
{{- range .Values.rbac.demand }}
- apiGroups: {{ toJson .apiGroups }}
  resources: {{ toJson .resources }}
  verbs: [list, watch]
{{- end }}
{{- if .Values.rbac.gateways }}
- apiGroups: [networking.istio.io, gateway.networking.k8s.io]
  resources: [gateways]
  verbs: [list, watch]
- apiGroups: [networking.istio.io, gateway.networking.k8s.io]
  resources: [virtualservices, httproutes]
  verbs: [get, list, watch, create, patch, delete]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "sower.metadata" (list . "") | nindent 2 }}
rules:
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
# Kubeconfigs and values to read; snapshots of values, chunks and two authorities to keep.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [sower-listener-ca, sower-mesh-ca]
  verbs: [update]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [sower.dev]
  resources: [inquiries]
  verbs: [get, list, watch, delete]
- apiGroups: [sower.dev]
  resources: [inquiries/status]
  verbs: [patch]
---
# Bind it to those who may run `sower tree` and `sower requeue`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "sower.metadata" (list . "-inquirer") | nindent 2 }}
rules:
- apiGroups: [sower.dev]
  resources: [inquiries]
  verbs: [get, list, watch, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "sower.metadata" (list . "") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
{{- range ternary (list $wide "cluster-admin") (list $wide) .Values.rbac.hubIsSeed }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $wide }}{{ if ne . $wide }}:{{ . }}{{ end }}
  labels:
    {{- include "sower.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote . }}}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- $read := list "get" "list" "watch" }}
{{- $secrets := dict "apiGroups" (list "") "resources" (list "secrets") "verbs" $read }}
{{- $systems := dict
  "argoCD" (list $secrets)
  "clusterAPI" (list $secrets (dict "apiGroups" (list "cluster.x-k8s.io") "resources" (list "clusters") "verbs" $read))
  "clusterProfile" (list (dict "apiGroups" (list "multicluster.x-k8s.io") "resources" (list "clusterprofiles") "verbs" $read))
  "gardener" (list
    (dict "apiGroups" (list "core.gardener.cloud") "resources" (list "shoots") "verbs" $read)
    (dict "apiGroups" (list "core.gardener.cloud") "resources" (list "shoots/adminkubeconfig") "verbs" (list "create"))) }}
{{- range $system, $namespaces := .Values.rbac.discovery }}
{{- range $namespace := uniq $namespaces }}
{{- $role := printf "%s:%s" $wide (lower $system) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $role }}
  namespace: {{ quote $namespace }}
  labels:
    {{- include "sower.labels" $ | nindent 4 }}
rules:
{{ toYaml (get $systems $system) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $role }}
  namespace: {{ quote $namespace }}
  labels:
    {{- include "sower.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $role }}}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
