export type { ConfigInput } from './config/schema.ts';
export { createGateway, type Gateway } from './gateway.ts';
export { type RunningGateway, serveGateway } from './serve.ts';
