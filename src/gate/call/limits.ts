import { addCharge, type Charge, type Refusal, refundCharge, type Tally } from '../../policy/index.ts';
import { digest, load, update } from '../../store/records.ts';
import type { Key } from '../../store/store.ts';
import { noteRefusal } from '../audit.ts';
import type { Call } from './call.ts';

interface TallyRecord {
  tally: Tally;
}

/** A charge that has been added to its tally. */
export interface Reservation {
  key: Key;
  charge: Charge;
  at: number;
}

/** The first limit that the call would exceed. It reserves nothing: nobody should be asked about a doomed call. */
export async function checkLimits(call: Call, charges: Charge[]): Promise<Refusal | undefined> {
  for (const charge of charges.filter(({ enforce }) => enforce)) {
    const record = await load<TallyRecord>(call.visit.endpoint.services.store, tallyKey(call, charge));
    const added = addCharge(record?.tally ?? [], charge, Date.now());
    if (!Array.isArray(added)) return added;
  }
  return undefined;
}

/**
 * Adds all charges or none. Tallies may lie in different partitions, so each is added atomically by itself, and taken
 * back if a later one does not fit. A crash in between leaves too much counted, never too little.
 */
export async function reserve(call: Call, charges: Charge[]): Promise<Reservation[] | Refusal> {
  const reservations: Reservation[] = [];
  let isWhole = false;
  try {
    for (const charge of charges) {
      const reserved = await reserveOne(call, charge);
      if (!('kind' in reserved)) reservations.push(reserved);
      else if (charge.enforce) return reserved;
      else noteRefusal(call.audit, reserved, 'would_refuse');
    }
    isWhole = true;
    return reservations;
  } finally {
    if (!isWhole) await refund(call, reservations);
  }
}

/** Those that count successes, rather than calls. */
export const refundable = (reservations: Reservation[]): Reservation[] =>
  reservations.filter(({ charge }) => charge.refundable);

/** If the store is down, the charges stay counted. */
export async function refund(call: Call, reservations: Reservation[]): Promise<void> {
  const { store, telemetry } = call.visit.endpoint.services;
  for (const { key, charge, at } of reservations) {
    await update<TallyRecord>(store, key, charge.windowMs, (record) => {
      return record && { tally: refundCharge(record.tally, charge, at) };
    }).catch((error: unknown) =>
      telemetry.log.warn({ err: error, rule: charge.rule.id }, 'a limit was not given back'),
    );
  }
}

async function reserveOne(call: Call, charge: Charge): Promise<Reservation | Refusal> {
  const reservation = { key: tallyKey(call, charge), charge, at: 0 };
  let refused: Refusal | undefined;
  await update<TallyRecord>(call.visit.endpoint.services.store, reservation.key, charge.windowMs, (record) => {
    reservation.at = Date.now();
    const added = addCharge(record?.tally ?? [], charge, reservation.at);
    refused = Array.isArray(added) ? undefined : added;
    return Array.isArray(added) ? { tally: added } : record;
  });
  return refused ?? reservation;
}

function tallyKey({ visit: { endpoint, place, caller } }: Call, { rule, by }: Charge): Key {
  if (by === 'user') return { partition: place.partition, name: `tally:${digest(rule.id)}` };
  // The caller's scope outlasts adoption, so signing in does not start a conversation's count anew.
  const whose = by === 'conversation' ? [by, caller.scope] : ['value', by.value];
  return { partition: `${endpoint.key}:${digest(rule.id, ...whose)}`, name: 'tally' };
}
