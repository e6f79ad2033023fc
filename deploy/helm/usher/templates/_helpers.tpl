{{- define "usher.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* The version of MutatingAdmissionPolicies to use, or nothing. */}}
{{- define "usher.mutatingVersion" -}}
{{- $served := .Capabilities.APIVersions }}
{{- if ne .Values.mutatingPolicies "auto" }}
{{- ternary "" .Values.mutatingPolicies (eq .Values.mutatingPolicies "none") }}
{{- else if $served.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}v1
{{- else if $served.Has "admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy" }}v1beta1
{{- end }}
{{- end }}

{{/* The data of the ConfigMap usher-settings, as JSON. toString would write a large number as 1e+06. */}}
{{- define "usher.settings" -}}
{{- $data := dict "USHER_SYSTEM_NAMESPACE" "usher-system" }}
{{- with .Values.namespaces }}
{{- $_ := set $data "USHER_NAMESPACES" (join "," .) }}
{{- end }}
{{- range $name, $value := .Values.settings }}
{{- $_ := set $data $name (ternary $value (toJson $value) (kindIs "string" $value)) }}
{{- end }}
{{- toJson $data }}
{{- end }}
