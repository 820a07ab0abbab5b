import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { reservePort } from '../../support/redis.ts';
import { answers, run, start, tempFolder } from './processes.ts';

const flags = (values: object) => Object.entries(values).map(([name, value]) => `--${name}=${value}`);

async function startEtcd() {
  const [url, peer] = [`http://127.0.0.1:${await reservePort()}`, `http://127.0.0.1:${await reservePort()}`];
  const etcd = start(
    'etcd',
    flags({
      'data-dir': tempFolder(),
      'listen-client-urls': url,
      'advertise-client-urls': url,
      'listen-peer-urls': peer,
      'initial-advertise-peer-urls': peer,
      'initial-cluster': `default=${peer}`,
    }),
  );
  await etcd.until(answers(`${url}/health`));
  return url;
}

/** A real API server on loopback. It validates, admits and stores objects; no controller or kubelet acts on them. */
export async function startCluster() {
  const folder = tempFolder();
  const port = await reservePort();
  const token = randomUUID();
  const write = (name: string, text: string | Buffer) => {
    writeFileSync(join(folder, name), text, { mode: 0o600 });
    return join(folder, name);
  };
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const key = write('accounts.key', privateKey.export({ type: 'sec1', format: 'pem' }));

  const server = start(
    'kube-apiserver',
    flags({
      'etcd-servers': await startEtcd(),
      'bind-address': '127.0.0.1',
      'advertise-address': '127.0.0.1',
      'endpoint-reconciler-type': 'none',
      'secure-port': port,
      'cert-dir': folder,
      'token-auth-file': write('tokens.csv', `${token},admin,admin,system:masters\n`),
      'service-account-issuer': 'https://127.0.0.1',
      'service-account-key-file': key,
      'service-account-signing-key-file': key,
      'service-cluster-ip-range': '10.0.0.0/24',
    }),
  );
  const cluster = { server: `https://127.0.0.1:${port}`, 'certificate-authority': join(folder, 'apiserver.crt') };
  const kubeconfig = write(
    'kubeconfig',
    JSON.stringify({
      clusters: [{ name: 'test', cluster }],
      users: [{ name: 'test', user: { token } }],
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
      'current-context': 'test',
    }),
  );

  /** `object`, if any, is the command's standard input. */
  const kubectl = (args: string[], object?: object) =>
    run('kubectl', ['--kubeconfig', kubeconfig, '--cache-dir', folder, ...args], { input: JSON.stringify(object) });
  await server.until(() => kubectl(['get', '--raw', '/readyz']));

  return {
    kubeconfig,
    kubectl,
    /** Rejects on an unknown field, and on a warning, which is how pod security answers a workload. */
    create: (object: object) => kubectl(['create', '--warnings-as-errors', '--filename', '-'], object),
    get: async (namespace: string, name: string) =>
      JSON.parse(await kubectl(['get', name, '--namespace', namespace, '--output', 'json'])),
  };
}
