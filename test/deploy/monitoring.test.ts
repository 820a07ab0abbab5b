import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test, vi } from 'vitest';
import { describeWith } from '../support/programs.ts';
import { reservePort } from '../support/redis.ts';
import { answers, start, tempFolder } from './support/processes.ts';
import { exampleSurroundings, runRelease } from './support/release.ts';
import { connect } from './support/replica.ts';

/** A real Prometheus that scrapes `target` under the labels that the operator would give it. */
async function startPrometheus(target: string, job: string, rules: object) {
  const folder = tempFolder();
  const address = `127.0.0.1:${await reservePort()}`;
  const config = {
    global: { scrape_interval: '500ms', evaluation_interval: '500ms' },
    rule_files: ['rules.json'],
    scrape_configs: [{ job_name: job, static_configs: [{ targets: [target], labels: { namespace: 'tools' } }] }],
  };
  writeFileSync(join(folder, 'rules.json'), JSON.stringify(rules));
  writeFileSync(join(folder, 'prometheus.yml'), JSON.stringify(config));
  await start('prometheus', [`--web.listen-address=${address}`], { cwd: folder }).until(
    answers(`http://${address}/-/ready`),
  );

  return async (query: string) => {
    const reply = await (await fetch(`http://${address}/api/v1/query?${new URLSearchParams({ query })}`)).json();
    if (reply.error) throw new Error(`${query}: ${reply.error}`);
    return reply.data.result.map(({ metric }) => metric);
  };
}

const captures = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map(([, captured]) => captured);
const withVariables = (query: string) => query.replaceAll('$__rate_interval', '5m').replace(/\$\w+/g, '.+');

describeWith(['helm', 'valkey-server', 'valkey-cli', 'prometheus'], 'the dashboard and alerts', () => {
  let example: Awaited<ReturnType<typeof exampleSurroundings>>;
  let release: Awaited<ReturnType<typeof runRelease>>;
  let ask: Awaited<ReturnType<typeof startPrometheus>>;

  const dashboard = () => JSON.parse(release.manifests.get('ConfigMap', 'toolgate-dashboard').data['toolgate.json']);
  const panelQueries = () =>
    dashboard().panels.flatMap(({ targets }) => targets.map(({ expr }) => withVariables(expr)));
  const rules = () => release.manifests.get('PrometheusRule').spec;

  beforeAll(async () => {
    example = await exampleSurroundings();
    const enabled = { enabled: true };
    release = await runRelease('example', { ...example.values, serviceMonitor: enabled, prometheusRule: enabled });
    const wanted = Object.entries(release.manifests.get('ServiceMonitor').spec.selector.matchLabels);
    const [service] = release.manifests.all.filter(
      ({ kind, metadata }) => kind === 'Service' && wanted.every(([name, value]) => metadata.labels[name] === value),
    );

    const client = await connect(release.url, example);
    await client.listTools();
    await client.callTool({ name: 'checkout' });
    await client.callTool({ name: 'finish_interview' });
    await expect(connect(release.url, { token: 'forged' })).rejects.toThrow();

    ask = await startPrometheus(release.adminAddress, service.metadata.name, rules());
    await vi.waitUntil(async () => (await ask('rate(toolgate_build_info[5m])')).length > 0, 60_000);
  });

  test('every panel has data', async () => {
    expect(panelQueries()).not.toEqual([]);
    for (const query of panelQueries()) expect(await ask(query), query).not.toEqual([]);
  });

  test('every metric that they use exists, with every label that they use', async () => {
    const alertQueries = rules().groups.flatMap((group) => group.rules.map(({ expr }) => expr));
    const variableQueries = dashboard().templating.list.flatMap(({ type, query }) => (type === 'query' ? query : []));

    for (const query of [...panelQueries(), ...alertQueries, ...variableQueries]) {
      const metrics = captures(query, /\b(up|(?:toolgate|process)_\w+)\b/g);
      const grouped = captures(query, /by \(([^)]*)\)/g).flatMap((list) => list.split(', '));
      const labels = [...grouped, ...captures(query, /(\w+)(?:=|!=|=~)"/g)];
      expect(metrics, query).not.toEqual([]);
      for (const metric of metrics) {
        const present = (await ask(metric)).flatMap(Object.keys);
        expect(present, query).toEqual(expect.arrayContaining(['__name__', ...labels]));
      }
    }
  });

  test('no alert is raised until a bad edit raises its own', async () => {
    const raised = async () => (await ask('ALERTS')).map(({ alertname }) => alertname);
    await expect.poll(raised).toEqual([]);
    await release.upgrade({ ...example.values, policies: { gifts: 'upstreams: [absent]' } });
    await expect.poll(raised).toEqual(['ToolgateReloadFailed']);
  });
});
