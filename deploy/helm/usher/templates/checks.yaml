{{- if not (or .Values.operators.apache .Values.operators.kubeflow .Values.sparkSubmit) }}
{{- fail "No kind of job would be queued. Set operators.apache, operators.kubeflow or sparkSubmit." }}
{{- end }}
{{- if and .Values.sparkSubmit (not (include "usher.mutatingVersion" .)) }}
{{- fail "sparkSubmit gates pods with a MutatingAdmissionPolicy. Set mutatingPolicies to the version that the cluster serves." }}
{{- end }}
{{- if and .Values.knative.oidc (not .Values.knative.enabled) }}
{{- fail "knative.oidc is about Knative's events. Turn it off, or set knative.enabled." }}
{{- end }}
{{- if gt (int .Values.knative.minScale) (int .Values.knative.maxScale) }}
{{- fail "knative.minScale is above knative.maxScale. Lower it, or raise the other." }}
{{- end }}
