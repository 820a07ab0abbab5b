import { beforeAll, expect, test } from 'vitest';
import { describeWith } from '../support/programs.ts';
import { CHART, helm, PRESETS, type Preset, render } from './support/chart.ts';
import { startCluster } from './support/cluster.ts';

const WORKLOADS = ['deployment/toolgate', 'statefulset/toolgate-valkey'];
const RESTRICTED = {
  'pod-security.kubernetes.io/enforce': 'restricted',
  'pod-security.kubernetes.io/warn': 'restricted',
};

/** Makes a kind known, without its schema. */
const customResource = (group: string, kind: string, plural = `${kind.toLowerCase()}s`) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${plural}.${group}`, annotations: { 'api-approved.kubernetes.io': 'unapproved, for tests' } },
  spec: {
    group,
    scope: 'Namespaced',
    names: { kind, plural },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
});

describeWith(['helm', 'kubectl', 'kube-apiserver', 'etcd'], 'the chart on a real API server', () => {
  let cluster: Awaited<ReturnType<typeof startCluster>>;

  beforeAll(async () => {
    cluster = await startCluster();
  });

  async function restrictedNamespace(name: string) {
    await cluster.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels: RESTRICTED } });
    await cluster.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default', namespace: name } });
  }

  function release(command: string, namespace: string, preset: Preset, values = {}) {
    const target = ['--kubeconfig', cluster.kubeconfig, '--namespace', namespace];
    return helm([...command.split(' '), 'toolgate', CHART, ...target, ...PRESETS[preset]], values);
  }

  /** What the workload's controller would create. Pod security is enforced on this, not on the workload. */
  async function createPod(namespace: string, workload: string) {
    const { template, volumeClaimTemplates = [] } = (await cluster.get(namespace, workload)).spec;
    const claims = volumeClaimTemplates.map(({ metadata: { name } }) => ({
      name,
      persistentVolumeClaim: { claimName: name },
    }));
    return cluster.create({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { ...template.metadata, namespace, generateName: 'replica-' },
      spec: { ...template.spec, volumes: [...(template.spec.volumes ?? []), ...claims] },
    });
  }

  test('installs with no values, and its pods pass restricted pod security', async () => {
    await restrictedNamespace('bare');
    expect(await release('install', 'bare', 'default')).toContain('admits nobody');
    for (const workload of WORKLOADS) expect(await createPod('bare', workload)).toContain('created');

    await release('upgrade', 'bare', 'default', { securityContext: { allowPrivilegeEscalation: true } });
    for (const workload of WORKLOADS) {
      await expect(createPod('bare', workload)).rejects.toThrow(/forbidden: violates PodSecurity "restricted/);
    }
  });

  test("an upgrade keeps Valkey's password, and restarts pods only for settings that are read at start", async () => {
    await restrictedNamespace('shop');
    const state = async () => {
      const { items } = await cluster.get('shop', 'deployment,statefulset');
      return {
        password: (await cluster.get('shop', 'secret/toolgate-valkey')).data.password,
        templates: items.map(({ spec }) => spec.template),
      };
    };
    await release('install', 'shop', 'example');
    const installed = await state();
    expect(atob(installed.password)).toMatch(/^\w{32}$/);

    await release('upgrade', 'shop', 'example', {
      policies: { second: 'path: /second\nupstreams: [home]\n' },
      lock: '{}',
      config: { upstreams: { home: { url: 'http://home/mcp' } }, auth: { audience: 'gifts' } },
    });
    expect((await cluster.get('shop', 'configmap/toolgate-policies')).data).toHaveProperty(['second.yaml']);
    expect(await state()).toEqual(installed);

    await release('upgrade --reuse-values', 'shop', 'default', { config: { log: { level: 'debug' } } });
    const restarted = await state();
    expect(restarted.password).toBe(installed.password);
    expect(restarted.templates[0]).not.toEqual(installed.templates[0]);
    expect(restarted.templates[1]).toEqual(installed.templates[1]);
  });

  test('every option makes objects that the server takes with no warning or unknown field', async () => {
    await cluster.create(customResource('gateway.networking.k8s.io', 'HTTPRoute'));
    await cluster.create(customResource('monitoring.coreos.com', 'ServiceMonitor'));
    await cluster.create(customResource('monitoring.coreos.com', 'PrometheusRule'));
    await cluster.kubectl(['wait', 'crd', '--all', '--for', 'condition=established']);
    await restrictedNamespace('tools');
    await restrictedNamespace('support');

    for (const preset of ['example', 'platform'] as const) {
      const list = { apiVersion: 'v1', kind: 'List', items: (await render(preset)).all };
      await cluster.kubectl(['create', '--dry-run=server', '--warnings-as-errors', '--filename', '-'], list);
    }
    await release('install', 'tools', 'example');
    await release('upgrade', 'tools', 'platform');
    expect(await createPod('tools', 'deployment/toolgate')).toContain('created');
    expect((await cluster.get('support', 'networkpolicy')).items).toHaveLength(1);
    expect((await cluster.get('tools', 'statefulset')).items).toEqual([]);
  });
});
