{{- define "config.name" -}}
config-{{ toYaml .Values.config.seedConfig | sha256sum | trunc 8 }}
{{- end -}}
