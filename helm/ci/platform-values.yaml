# The options that example-values.yaml leaves out. They need the Gateway API and the Prometheus Operator.
image:
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
imagePullSecrets: [{ name: registry }]

config:
  publicUrl: https://tools.example.com
  auth:
    issuer: https://login.example.com/
  admin:
    token: ${file:../secrets/toolgate-admin/token}
  store:
    url: rediss://redis.example.com:6380
    password: ${REDIS_PASSWORD}
  upstreams:
    desk: { url: "http://desk.support:3000/mcp" }

existingPoliciesConfigMap: team-policies
secretEnv:
  REDIS_PASSWORD: { name: redis, key: password }
secretFiles: [toolgate-admin]
env:
  NODE_EXTRA_CA_CERTS: /etc/company/ca.crt
extraVolumes: [{ name: company, configMap: { name: company-ca } }]
extraVolumeMounts: [{ name: company, mountPath: /etc/company, readOnly: true }]
podLabels: { team: platform }
podAnnotations: { example.com/owner: platform }
nodeSelector: { kubernetes.io/os: linux }
tolerations: [{ key: dedicated, operator: Exists }]

valkey:
  enabled: false
autoscaling:
  enabled: true
httpRoute:
  enabled: true
  parentRefs: [{ name: public, namespace: gateways }]

networkPolicy:
  from:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: gateways }
  egress:
    - ports: [{ port: 443 }, { port: 3000 }, { port: 6380 }]
  upstreams:
    desk:
      namespace: support
      podSelector:
        matchLabels: { app: desk }

serviceMonitor:
  enabled: true
  labels: { release: prometheus }
prometheusRule:
  enabled: true
  labels: { release: prometheus }
