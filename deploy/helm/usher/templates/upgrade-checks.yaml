{{- /* Refuses an upgrade that would leave work unserved, as `usher install` does. It needs a cluster to ask. */}}
{{- if and .Release.IsUpgrade (not .Values.abandonJobs) (.Capabilities.APIVersions.Has "kueue.x-k8s.io/v1beta2") }}
{{- $served := dict "spark.apache.org" .Values.operators.apache "sparkoperator.k8s.io" .Values.operators.kubeflow "v1" .Values.sparkSubmit }}
{{- range $workload := (lookup "kueue.x-k8s.io/v1beta2" "Workload" "" "").items }}
{{- $labels := $workload.metadata.labels | default dict }}
{{- if and (hasKey $labels "kueue-usher.dev/managed") (not (hasKey $labels "kueue-usher.dev/finished")) }}
{{- $namespace := $workload.metadata.namespace }}
{{- range $owner := $workload.metadata.ownerReferences }}
{{- $kindIsDropped := not (dig (splitList "/" $owner.apiVersion | first) true $served) }}
{{- $namespaceIsDropped := and $.Values.namespaces (not (has $namespace $.Values.namespaces)) }}
{{- if and (ne $owner.kind "Workload") (or $kindIsDropped $namespaceIsDropped) }}
{{- fail (printf "This would drop the kind or the namespace of the unfinished %s %s/%s. Keep it, let such jobs end, or set abandonJobs: waiting ones then never start, and running ones hold quota and may get no new executor." $owner.kind $namespace $owner.name) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- if and .Release.IsUpgrade (not .Values.fairSharing) (.Capabilities.APIVersions.Has "kueue-usher.dev/v1alpha1") }}
{{- if lookup "kueue-usher.dev/v1alpha1" "FairSharingPolicy" "" "cluster" }}
{{- fail "The FairSharingPolicy still exists. Keep fairSharing on, or first delete the policy, so that Usher restores Kueue's configuration." }}
{{- end }}
{{- end }}
