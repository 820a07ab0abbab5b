export const UPSTREAMS = 'upstreams:\n  shop: { url: "http://127.0.0.1:1/mcp" }\n';
export const CONFIG = `auth: none\n${UPSTREAMS}`;
export const ISSUER = 'auth: { issuer: "https://login.example.com" }\n';

export const policy = (more = '', tools = 'search') => `upstreams: [shop]\nallow: { tools: [${tools}] }\n${more}`;

/** The smallest deployment. */
export const FILES = { 'toolgate.yaml': CONFIG, 'policies/shop.yaml': policy() };
