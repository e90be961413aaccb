// Picked threads are one condition of the query, so `ascribe report --where` takes them as they are.

const PICK = /^tid=\^\((\d+(?:\|\d+)*)\)\$$/;

/** @param {string[]} conditions */
export function pickedThreads(conditions) {
  return conditions.flatMap((condition) => PICK.exec(condition)?.[1].split("|").map(Number) ?? []);
}

/**
 * @param {string[]} conditions
 * @param {number[]} tids
 */
export function withPick(conditions, tids) {
  const others = conditions.filter((condition) => !PICK.test(condition));
  return tids.length > 0 ? [...others, `tid=^(${tids.join("|")})$`] : others;
}

/** @param {string} condition */
export function describePick(condition) {
  const tids = pickedThreads([condition]);
  if (tids.length === 0) return undefined;
  return tids.length === 1 ? `thread ${tids[0]}` : `${tids.length} threads`;
}
