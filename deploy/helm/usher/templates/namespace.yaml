{{- /* Usher runs in usher-system, wherever Helm keeps the release. */}}
{{- if ne .Release.Namespace "usher-system" }}
apiVersion: v1
kind: Namespace
metadata:
  name: usher-system
  annotations:
    helm.sh/resource-policy: keep
{{- end }}
