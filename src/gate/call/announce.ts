import { listChanged, listsThatFollowState, stateChanged } from '../changes.ts';
import { ownConversation } from '../conversation/locate.ts';
import { refreshFacts } from '../facts.ts';
import { listsLive } from '../visit.ts';
import type { Call } from './call.ts';

/** Tells every `live` session whose lists the call has changed to list again, the caller's ahead of its result. */
export async function announceChanges(call: Call, forwarded: boolean): Promise<void> {
  const { visit, judgedOn, latest, readings } = call;
  const { endpoint, request, place, view } = visit;
  const { session, channel, client } = request;
  const { bus, staleLists } = endpoint.services;

  const [before, after] = [judgedOn?.memory, latest?.memory];
  const userChanged = before?.userState !== after?.userState;
  const mayHaveChangedFacts = forwarded && call.tool !== undefined && call.tool.own.annotations?.readOnlyHint !== true;
  const factsChanged =
    readings !== undefined && readings.size > 0 && (await refreshFacts(visit, readings, mayHaveChangedFacts));
  const changed = userChanged || factsChanged || before?.step !== after?.step || before?.state !== after?.state;

  let told: string | undefined;
  if (session && !visit.stranger) {
    const moved = (session.conversation ?? ownConversation(request)).id !== place.conversation.id;
    const isLive = listsLive(visit);
    if (moved && isLive) await session.moveTo(place.conversation);
    const tells = isLive && channel.streams && (changed || (moved && view.tools.followsState));
    if (tells) {
      for (const kind of listsThatFollowState(view)) void channel.notify(listChanged(kind));
      told = session.id;
    }
    if (isLive) staleLists.called(session.id, client.name, tells);
  }
  if (changed) await bus.emit(stateChanged(userChanged ? place.partition : place.scope), { told });
}
