import { type Browser, chromium } from 'playwright-core';
import { findProgram } from './programs.ts';

/** The system's Chromium, headless. Use it inside `describeWith(['chromium'], …)`, and close it in `afterAll`. */
export const launchBrowser = (): Promise<Browser> => chromium.launch({ executablePath: findProgram('chromium') });
