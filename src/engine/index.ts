/*
 * The life of a call, written once: `admit` gives a ticket, a refusal or a question, and `settle` ends a ticket.
 * The gateway supplies real ports. Policy tests, `explain` and `replay` get ones in memory from `simulation.ts`.
 */
export { admit, review } from './admit.ts';
export { type Allowance, UNLIMITED } from './allowance.ts';
export * from './backend.ts';
export * from './group.ts';
export * from './inquiry.ts';
export { isLeased, unsettledIn } from './lease.ts';
export * from './refusals.ts';
export { screenMessage, screenNotification } from './screening.ts';
export { abandon, settle } from './settle.ts';
export { sharedPartition, userAudience } from './shared-state.ts';
export * from './state.ts';
export { type Reservation, type TallyPort, talliesOf, tallyKey } from './tallies.ts';
export { termsOf } from './terms.ts';
export type * from './types.ts';
export * from './verdict.ts';
