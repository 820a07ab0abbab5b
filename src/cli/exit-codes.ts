export const CHECK_FAILED = 1;
export const INVALID_INPUT = 2;
