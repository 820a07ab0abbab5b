import { z } from 'zod';

const HOST = String.raw`(\[[\da-f:.]+\]|\w[\w.-]*)`;
const LISTEN = new RegExp(String.raw`^${HOST}:(\d{1,5})$`, 'i');
const LISTEN_ADVICE = 'Write HOST:PORT, such as 127.0.0.1:8080, 0.0.0.0:8080 or "[::1]:8080"';
const ORIGIN = new RegExp(String.raw`^[a-z][a-z\d+.-]*://${HOST}(:\d+)?/?$`, 'i');

/** `host` is a name or an address, an IPv6 one with or without brackets. */
export const isLoopback = (host: string): boolean => /^(localhost|127(\.\d+){3}|::1|\[::1\])$/.test(host);

/** The URL of a listen address. */
export const originOf = ({ host, port }: { host: string; port: number }): string =>
  new URL(`http://${host.includes(':') ? `[${host}]` : host}:${port}`).origin;

/** `HOST:PORT`, read as `server.listen` takes it. */
export const listenAddress = z
  .string(LISTEN_ADVICE)
  .refine((text) => LISTEN.test(text) && URL.canParse(`http://${text}`), LISTEN_ADVICE)
  .transform((text) => {
    const [, host = '', port] = LISTEN.exec(text) ?? [];
    return { host: host.replace(/[[\]]/g, '').toLowerCase(), port: Number(port) };
  });

/** Read without a trailing slash. It may have a path, for a gateway behind a prefix. */
export const publicUrl = z
  .string()
  .refine(
    (text) => /^https?:\/\/[^\s@?#/][^\s@?#]*$/i.test(text) && URL.canParse(text),
    'Write a URL such as https://gifts.example.com, with no user name, query or fragment',
  )
  .transform((text) => new URL(text).href.replace(/\/+$/, ''));

/** Read as a browser sends it in `Origin`. */
export const origin = z
  .string()
  .refine(
    (text) => ORIGIN.test(text) && URL.canParse(text),
    'Write an origin such as https://app.example.com, with no path or wildcard',
  )
  .transform((text) => {
    const { protocol, host } = new URL(text);
    return `${protocol}//${host}`;
  });

export const hostName = z
  .string()
  .regex(new RegExp(`^${HOST}$`, 'i'), 'Write a host name such as gateway.internal, with no scheme, port or wildcard')
  .toLowerCase();
