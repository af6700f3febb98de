apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "sower.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "sower.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $azure := has "azure" .Values.cloudIdentity | ternary (dict "azure.workload.identity/use" "true") dict }}
        {{- mergeOverwrite $azure (deepCopy .Values.podLabels) (include "sower.labels" . | fromYaml) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "sower.name" . }}
      # A Service's variables could be taken for sower's own, which begin with SOWER_ too.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
      - topologyKey: {{ . }}
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            {{- include "sower.selector" $ | nindent 12 }}
      {{- end }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
      - name: sower
        image: {{ include "sower.image" . | quote }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        command: [sower]
        args:
        - run
        - --namespace={{ .Release.Namespace }}
        - --replica-name=$(POD_NAME)
        - --http=$(POD_IP):8080
        - --mesh=$(POD_IP):8081
        - --removal-grace={{ .Values.removalGrace }}
        - --lease-duration={{ .Values.leaseDuration }}
        - --log-level={{ .Values.logLevel }}
        {{- with .Values.workerName }}
        - --worker-name={{ . }}
        {{- end }}
        {{- range .Values.cloudIdentity }}
        - --cloud-identity={{ . }}
        {{- end }}
        {{- range .Values.allowProxy }}
        - {{ print "--allow-proxy=" . | quote }}
        {{- end }}
        {{- range .Values.allowExec }}
        - {{ print "--allow-exec=" . | quote }}
        {{- end }}
        {{- with .Values.listener }}
        {{- if .enabled }}
        {{- $own := printf "https://%s-listener.%s.svc:%v" (include "sower.name" $) $.Release.Namespace .service.port }}
        - --listen=$(POD_IP):8082
        - {{ print "--listen-url=" (.url | default $own) | quote }}
        - {{ print "--reporter-image=" (include "sower.image" $) | quote }}
        {{- range .proxies }}
        - {{ print "--listen-proxy=" . | quote }}
        {{- end }}
        {{- end }}
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        env:
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        - name: POD_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
        {{- with .Values.env }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        ports:
        - {name: http, containerPort: 8080}
        - {name: mesh, containerPort: 8081}
        {{- if .Values.listener.enabled }}
        - {name: listener, containerPort: 8082}
        {{- end }}
        livenessProbe:
          httpGet: {path: /healthz, port: http}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: http}
          periodSeconds: 3
          timeoutSeconds: 3
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        resources:
          {{- toYaml .Values.resources | nindent 10 }}
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
      # helm and git work here. In memory, so that logins and values from Secrets reach no disk.
      - name: tmp
        emptyDir: {medium: Memory, sizeLimit: 768Mi}
      {{- with .Values.extraVolumes }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
