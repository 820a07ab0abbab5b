import { z } from 'zod';
import { hostName, listenAddress, origin, publicUrl } from './addresses.ts';
import { approvalsSchema } from './approvals.ts';
import { authSchema } from './auth.ts';
import { limitsSchema } from './limits.ts';
import { storeSchema } from './store.ts';
import { auditSchema, logSchema, tracingSchema } from './telemetry.ts';
import { upstreamSchema } from './upstream.ts';

const path = z.string().min(1);
const token = z.string().regex(/^[!-~]+$/, 'A token is ASCII text, not empty and with no spaces');
const upstreamName = z
  .string()
  .regex(/^[a-z\d][\w.-]*$/i, 'Start with a letter or digit, and use only those, "_", "-" and "."');

export const configSchema = z.strictObject({
  listen: listenAddress.prefault('127.0.0.1:8080').describe('HOST:PORT of the MCP endpoints and OAuth discovery.'),
  admin: z
    .strictObject({
      listen: listenAddress.prefault('127.0.0.1:9090').describe('HOST:PORT.'),
      token: token.optional().describe('Guards the API and the console. Without it the API is off.'),
    })
    .prefault({})
    .describe('The port for /healthz, /readyz, /metrics, the console and the API.'),
  publicUrl: publicUrl.optional().describe('How clients reach the gateway. Default: the listen address.'),
  allowedHosts: z
    .array(hostName)
    .default([])
    .describe("Host names that requests may be addressed to, besides the gateway's own."),
  allowedOrigins: z.array(origin).default([]).describe('Origins of the web pages that may call the gateway.'),
  auth: authSchema.describe('Who vouches for callers: one issuer, a list of them, or the word none.'),
  trustedNetwork: z.boolean().default(false).describe('Lets "auth: none" listen beyond loopback.'),
  openaiAppsChallenge: token.optional().describe('Served at /.well-known/openai-apps-challenge.'),
  store: storeSchema,
  upstreams: z
    .record(upstreamName, upstreamSchema)
    .default({})
    .describe('The MCP servers behind the gateway, by the names that policies use.'),
  policies: z
    .union([path.transform((one) => [one]), z.array(path)], 'Write a path or a list of paths')
    .default(['policies/'])
    .describe('Policy files, or folders of them.'),
  approvals: approvalsSchema.optional(),
  audit: auditSchema,
  tracing: tracingSchema.optional(),
  log: logSchema,
  limits: limitsSchema.describe('Bounds on input, waiting and concurrency.'),
});

/** A configuration as it is written. */
export type ConfigInput = z.input<typeof configSchema>;

export type Config = z.output<typeof configSchema> & {
  /** Absolute. Relative paths start here. */
  folder: string;
};
