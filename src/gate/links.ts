import { isObject, type JsonObject } from '../mcp/json.ts';
import { MAX_URI_LENGTH, normaliseUri } from '../policy/index.ts';
import { digest, load, update } from '../store/records.ts';
import type { Key } from '../store/store.ts';
import type { Upstream } from '../upstream/types.ts';
import type { RequestContext } from './context.ts';
import { candidatesFor, routeResource } from './view/routes.ts';

/* A URI does not say which upstream serves it. Where several could, the gateway remembers which one gave the link. */

const MAX_LINKS = 2000;
const KEEP_MS = 86_400_000;

/** One user's links at one endpoint, oldest first. */
interface LinkRecord {
  links: [uriDigest: string, upstream: string][];
}

const keyOf = ({ endpoint, request: { identity } }: RequestContext): Key => ({
  partition: `links/${digest(endpoint.key, identity.key)}`,
  name: 'links',
  owner: identity.key,
});

/** Finds the upstream that a read of, or a subscription to, a normalised URI goes to. It reads the store at most once. */
export function linkRouter(context: RequestContext): (uri: string) => Promise<Upstream | undefined> {
  const { view, services } = context;
  let loading: Promise<LinkRecord | undefined> | undefined;
  return async (uri) => {
    const candidates = candidatesFor(view, uri);
    if (candidates.length < 2) return routeResource(view, uri);
    // Without the store, the URI's likeness to what each upstream lists still decides.
    loading ??= load<LinkRecord>(services.store, keyOf(context)).catch(() => undefined);
    const wanted = digest(uri);
    const giver = (await loading)?.links.find(([known]) => known === wanted)?.[1];
    return candidates.find(({ upstream }) => upstream.name === giver)?.upstream ?? routeResource(view, uri);
  };
}

/** Notes the links in a result. Touches the store only for those that another upstream could serve too. */
export function rememberLinks(
  context: RequestContext,
  giver: Upstream,
  result: JsonObject,
): Promise<unknown> | undefined {
  const { view, services } = context;
  if (view.sources.length < 2) return undefined;
  const isAmbiguous = (uri: string): boolean => {
    const candidates = candidatesFor(view, uri);
    return candidates.length > 1 && candidates.some(({ upstream }) => upstream === giver);
  };
  const given = urisIn(result).slice(0, MAX_LINKS).filter(isAmbiguous);
  if (given.length === 0) return undefined;

  const digests = new Set(given.map((uri) => digest(uri)));
  const remembered = update<LinkRecord>(services.store, keyOf(context), KEEP_MS, (record) => {
    const earlier = record?.links.filter(([known]) => !digests.has(known)) ?? [];
    const added = [...digests].map((known): [string, string] => [known, giver.name]);
    return { links: [...earlier, ...added].slice(-MAX_LINKS) };
  });
  // The result must not be lost for the sake of its links.
  return remembered.catch((error: Error) =>
    services.telemetry.log.warn({ error: error.message }, 'links were not stored'),
  );
}

const objectsIn = (list: unknown): JsonObject[] => (Array.isArray(list) ? list.filter(isObject) : []);

/** The normalised URIs of the links and embedded resources in a tool's or a prompt's result. */
function urisIn({ content, messages }: JsonObject): string[] {
  return objectsIn(content ?? objectsIn(messages).map((message) => message.content)).flatMap((block) => {
    const uri = block.type === 'resource_link' ? block.uri : isObject(block.resource) && block.resource.uri;
    return (typeof uri === 'string' && uri.length <= MAX_URI_LENGTH && normaliseUri(uri)) || [];
  });
}
