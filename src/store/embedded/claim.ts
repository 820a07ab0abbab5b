import { openFile } from './database.ts';

const READER_ROW = /^\s*\d+ /m;

/**
 * Makes this the folder's only user until the returned function is called, or throws.
 * The claim is a row in LMDB's table of readers. A kernel file lock backs that row, so it ends with its process,
 * whatever becomes of the pid.
 */
export async function claimFolder(folder: string): Promise<() => Promise<void>> {
  const db = openFile(folder, 'owner.mdb');
  // The write transaction makes those who start together take turns.
  const claim = db.transactionSync(() => {
    db.readerCheck();
    return READER_ROW.test(db.readerList()) ? undefined : db.useReadTransaction();
  });
  if (!claim) {
    await db.close();
    throw new Error(
      `Another gateway is using the store in ${folder}. Stop it, or set "store" to another folder. Replicas need Redis.`,
    );
  }
  return () => {
    claim.done();
    return db.close();
  };
}
